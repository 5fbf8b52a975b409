/** Uses what a JVM does with signals: null checks, stack overflow, safepoints and a child. */
public class Everyday {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static long churn() {
        long total = 0;
        for (int i = 0; i < 3000000; i++) {
            try {
                total += (i % 50000 == 0 ? null : Integer.toString(i)).length();
            } catch (NullPointerException e) {
                total += 1000;
            }
        }
        try {
            descend(0);
        } catch (StackOverflowError e) {
            total++;
        }
        return total;
    }

    public static void main(String[] arguments) throws Exception {
        Thread thread = new Thread(() -> System.out.println(churn()));
        thread.start();
        thread.join();
        System.out.println(churn());
        System.exit(new ProcessBuilder("sh", "-c", "exit 6").start().waitFor());
    }
}
