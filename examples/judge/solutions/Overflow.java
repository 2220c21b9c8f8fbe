import java.util.Scanner;

/** Wrong: the sum of two ints may not fit in one. */
public class Overflow {
    public static void main(String[] args) {
        Scanner in = new Scanner(System.in);
        System.out.println(in.nextInt() + in.nextInt());
    }
}
