// Package layers holds the tests of the direction of imports, and of the code for other systems.
package layers
