import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;

final class Expect {
  static final int PATIENCE_MS = 60_000;

  static void equal(Object expected, Object actual) {
    that(Objects.deepEquals(expected, actual), "expected " + expected + ", got " + actual);
  }

  static void within(long first, long last, long actual) {
    that(first <= actual && actual <= last, actual + " is outside " + first + ".." + last);
  }

  static void that(boolean holds, String otherwise) {
    if (!holds) {
      throw new AssertionError(otherwise.substring(0, Math.min(otherwise.length(), 3000)));
    }
  }

  /** Probes until the outcome is the expected one. */
  static void eventually(Object expected, Callable<Object> probe) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(PATIENCE_MS);
    Object actual;
    while (!expected.equals(actual = probe.call()) && System.nanoTime() < deadline) {
      Thread.sleep(100);
    }
    equal(expected, actual);
  }

  static <E extends Exception> E failure(Class<E> type, Callable<?> action) throws Exception {
    Object outcome;
    try {
      outcome = action.call();
    } catch (Exception error) {
      if (type.isInstance(error)) {
        return type.cast(error);
      }
      throw error;
    }
    throw new AssertionError("expected " + type.getSimpleName() + ", got " + outcome);
  }
}
