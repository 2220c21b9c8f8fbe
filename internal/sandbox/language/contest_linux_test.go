package language_test

import (
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestOnlineJudgeIsDefinedWhereTheRequestHasIt(t *testing.T) {
	const c = "#include <stdio.h>\nint main() {\n#ifdef ONLINE_JUDGE\nputs(\"true\");\n#else\nputs(\"false\");\n#endif\n}"
	for language, c := range map[string]struct{ tool, config, code string }{
		"c":    {"gcc", "", c},
		"cpp":  {"g++", "[languages.cpp]\ncompile = ['{command}', '-o', 'main', '{file}']", c},
		"rust": {"rustc", "", `fn main() { println!("{}", cfg!(ONLINE_JUDGE) && option_env!("ONLINE_JUDGE").is_some()); }`},
		"java": {"javac", "", `class A { public static void main(String[] a) { System.out.println(Boolean.getBoolean("ONLINE_JUDGE")); } }`},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, c.tool, "see docs/reference/languages.md")
			run := native(t, c.config)
			run(brig.Request{Language: language, Code: c.code}, brig.OK, "false\n")
			run(brig.Request{Language: language, Code: c.code, Env: map[string]string{"ONLINE_JUDGE": "1"}}, brig.OK, "true\n")
		})
	}
}

func TestJavaMayKeepMostOfItsLimitWhateverItDiscards(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "javac", "apt install default-jdk-headless")
	run := native(t, "")
	// It keeps one array, and a ring whose pieces live long enough to be promoted.
	const code = `public class \u004Beep { static class Inner { public static void main(String[] a) {
		byte[] kept = new byte[Integer.parseInt(a[0]) << 20];
		java.util.Arrays.fill(kept, (byte) 1);
		byte[][] ring = new byte[Integer.parseInt(a[1]) << 6][];
		for (int i = 0; i < Integer.parseInt(a[2]) << 6; i++) ring[i % ring.length] = new byte[16 << 10];
		System.out.println(kept.length >> 20);
	} } }`
	for _, mib := range [][]string{{"200", "1", "200"}, {"220", "0", "0"}, {"1", "100", "1500"}, {"150", "30", "400"}} {
		run(brig.Request{Language: "java", Code: code, Args: mib}, brig.OK, mib[0]+"\n")
	}
	run(brig.Request{Language: "java", Code: code, Args: []string{"1", "300", "300"}}, brig.MemoryLimit, "")
}
