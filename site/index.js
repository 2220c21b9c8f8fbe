/* global byId, recorded, transcript */
byId("terminal").append(...["native,gvisor container", "native,gvisor kernel", "native,gvisor vm"].flatMap((key, i) => [i ? "\n" : "", ...transcript(recorded.runs[key])]));
