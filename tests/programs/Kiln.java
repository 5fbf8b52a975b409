// One thread computes, one sleeps and two are deadlocked. Prints a line when ready.
public class Kiln {
    static volatile long heat;

    static void fire() {
        while (true) heat++;
    }

    static void rest() {
        try {
            Thread.sleep(600_000);
        } catch (InterruptedException e) {
            return;
        }
    }

    static void grab(Object first, Object second, java.util.concurrent.Phaser both) {
        synchronized (first) {
            both.arriveAndAwaitAdvance();
            synchronized (second) {
                heat++;
            }
        }
    }

    public static void main(String[] args) {
        Object clay = new Object(), glaze = new Object();
        java.util.concurrent.Phaser both = new java.util.concurrent.Phaser(3);
        new Thread(() -> grab(clay, glaze, both), "potter-1").start();
        new Thread(() -> grab(glaze, clay, both), "potter-2").start();
        new Thread(Kiln::fire, "fire tender-7").start();
        both.arriveAndAwaitAdvance();
        while (heat == 0) Thread.yield();
        System.out.println("ready");
        rest();
    }
}
