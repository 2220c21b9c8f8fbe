// Package isolate is the isolate command: its options, boxes and meta file, on top of package jail.
//
// When it is installed setuid root, its caller is not trusted. Three rules keep that safe:
//
//   - Whatever the caller names is opened, and whatever the caller reads is written, inside caller.act.
//   - Whatever is done as root inside a box goes through walk, which follows no link and enters no mount.
//   - Only what the box's creator owns is lent to the box's uid, and only what that uid owns comes back.
package isolate
