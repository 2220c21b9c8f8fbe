import java.util.ArrayList;

public class Main {
    public static void main(String[] args) {
        int size = 50 << 20;
        if (args[0].equals("fail")) System.exit(3);
        while (args[0].equals("spin")) {}
        var kept = new ArrayList<byte[]>();
        do kept.add(new byte[size]);
        while (args[0].equals("hog"));
        System.out.println(size);
    }
}
