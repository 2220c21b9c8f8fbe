/* global mountReplay */
mountReplay(document.getElementById("replay"), JSON.parse(document.getElementById("runs").textContent));
