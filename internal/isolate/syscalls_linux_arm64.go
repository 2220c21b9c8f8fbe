package isolate

var olderCreations []creation
