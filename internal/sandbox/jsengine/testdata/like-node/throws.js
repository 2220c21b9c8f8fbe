console.log("before");
setTimeout(() => console.log("never"), 1e4);
null.field;
