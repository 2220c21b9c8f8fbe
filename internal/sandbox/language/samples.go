package language

// SampleOutput is what each sample prints, perhaps with a newline.
const SampleOutput = "42"

// Sample returns a program that shows whether the language works, or nothing for an operator's own.
func (l *Language) Sample() string {
	switch l.Name {
	case "python", "pypy", "lua", "perl", "ruby":
		return "print(6 * 7)"
	case "javascript", "typescript":
		return "console.log(6 * 7)"
	case "bash":
		return "echo $((6 * 7))"
	case "c":
		return "#include <stdio.h>\nint main(void) { printf(\"%d\", 6 * 7); return 0; }"
	case "cpp":
		return "#include <cstdio>\nint main() { std::printf(\"%d\", *new int(6 * 7)); }"
	case "go":
		return "package main\nimport \"syscall\"\nfunc main() { syscall.Write(1, []byte(\"42\")) }"
	case "rust":
		return `fn main() { print!("{}", 6 * 7); }`
	case "java":
		return "public class Main { public static void main(String[] a) { System.out.print(6 * 7); } }"
	case "kotlin":
		return "fun main(a: Array<String>) = print(6 * 7)"
	case "csharp":
		return "class A { static void Main() { System.Console.Write(6 * 7); } }"
	case "pascal":
		return "begin write(6 * 7) end."
	case "haskell":
		return "main = print (6 * 7)"
	case "ocaml":
		return "let () = print_int (6 * 7)"
	case "php":
		return "<?php echo 6 * 7;"
	case "r":
		return "cat(6 * 7)"
	case "sql":
		return "select 6 * 7;"
	}
	return ""
}
