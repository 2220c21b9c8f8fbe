// Package ahead puts a second core to work for "brig run", while the first still initialises other packages.
//
// Go initialises a package as soon as its imports allow, and otherwise in order of path. So this one imports
// little, and comes before the libraries that take long.
package ahead
