// Package layers holds the tests of the direction of imports.
package layers
