// Package tutorialcheck is a test that follows the tutorials, and compares what happens with what they show.
package tutorialcheck
