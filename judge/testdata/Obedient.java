import java.util.ArrayList;
import java.util.Scanner;

/** Does what the first word of its input says, so that one compilation meets every verdict. */
public class Obedient {
    static int depth(int n) {
        return n == 0 ? 0 : depth(n - 1) + 1;
    }

    public static void main(String[] args) {
        Scanner in = new Scanner(System.in);
        String word = in.next();
        int n = in.nextInt();
        if (word.equals("double")) System.out.println(2 * n);
        if (word.equals("deep")) System.out.println(depth(n));
        if (word.equals("crash")) throw new IllegalStateException();
        while (word.equals("spin")) n++;
        while (word.equals("flood")) System.out.println("y".repeat(4096));
        for (ArrayList<byte[]> all = new ArrayList<>(); word.equals("hog"); ) all.add(new byte[1 << 20]);
        for (int i = 0; word.equals("echo") && i < n; i++) System.out.println(2 * in.nextInt());
    }
}
