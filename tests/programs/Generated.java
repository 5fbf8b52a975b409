/** Compiled and interpreted code, below the virtual machine's native frames. */
public class Generated {
    static long mix(long value) {
        for (int i = 0; i < 20000; i++)
            value = (value ^ value >>> 7) * 0x9e3779b97f4a7c15L;
        return value;
    }

    public static void main(String[] arguments) {
        long value = 1;
        for (int i = 0; i < 20000; i++)
            value = mix(value);
        System.err.println(value);
    }
}
