await new Promise(() => console.log("waiting"));
