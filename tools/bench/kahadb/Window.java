import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import java.util.stream.LongStream;

/** What a stretch of time achieved. Times are in nanoseconds, and waits are sorted. */
record Window(long messages, long elapsed, long[] waits) {
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    /** One operation of one thread. It returns the messages that count toward the rate. */
    interface Step {
        int run(LongConsumer waits) throws Exception;
    }

    /** Runs each step on its own thread, at least once and until a bound is reached. Zero is no bound. */
    static Window repeat(List<Step> steps, long length, long limit) throws Exception {
        AtomicLong total = new AtomicLong();
        long start = System.nanoTime();
        List<Callable<LongStream>> workers = new ArrayList<>();
        for (Step step : steps) {
            workers.add(() -> {
                LongStream.Builder waits = LongStream.builder();
                long sum;
                do {
                    sum = total.addAndGet(step.run(waits));
                } while ((limit == 0 || sum < limit) && (length == 0 || System.nanoTime() - start < length));
                return waits.build();
            });
        }
        List<Future<LongStream>> finished = THREADS.invokeAll(workers);
        long elapsed = System.nanoTime() - start;
        LongStream.Builder all = LongStream.builder();
        for (Future<LongStream> worker : finished) {
            worker.get().forEach(all);
        }
        return new Window(total.get(), elapsed, all.build().sorted().toArray());
    }

    String json() {
        return "{\"messages\":" + messages + ",\"elapsed_nanoseconds\":" + elapsed + ",\"p50_nanoseconds\":" + permille(500)
            + ",\"p99_nanoseconds\":" + permille(990) + ",\"p999_nanoseconds\":" + permille(999) + "}";
    }

    private long permille(long rank) {
        return waits.length == 0 ? 0 : waits[(int) (waits.length * rank / 1000)];
    }
}
