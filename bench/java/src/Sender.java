import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/** Sends messages that begin with their number and the time at which they were due. */
final class Sender implements Writer.Answers, AutoCloseable {
  static final int NUMBER_AT = 0;
  static final int DUE_AT = Integer.BYTES;

  private final Load load;
  private final List<Writer> producers = new ArrayList<>();
  private final Semaphore window;
  private final ByteBuffer value;
  private volatile Throwable failure;
  private volatile Pauses pauses; // only of a paced round, since it costs time for each message
  private int sent;

  Sender(Load load, Client client) throws Exception {
    this.load = load;
    window = load.window() > 0 ? new Semaphore(load.window()) : null;
    value = ByteBuffer.allocate(load.messageBytes());
    new Random(0).nextBytes(value.array());
    for (int i = 0; i < load.producers(); i++) {
      producers.add(client.writer(load, i, this));
    }
  }

  int sent() {
    return sent;
  }

  /** Of the latest round; 0 unless that was paced. */
  double longestPauseSeconds() {
    return pauses == null ? 0 : pauses.longestSeconds();
  }

  /**
   * Sends until either limit is reached, then waits for every answer. Rate 0 is flat out; any other
   * also ends when `stop` says so.
   */
  void send(double seconds, long messages, int perSecond, Callable<Boolean> stop) throws Exception {
    pauses = perSecond > 0 ? new Pauses(load.partitions()) : null;
    long start = System.nanoTime();
    for (long i = 0; i < messages && failure == null; i++) {
      // A paced message keeps its due time when it leaves late, so a stall counts in full.
      long due =
          perSecond > 0 ? waitUntil(start + i * 1_000_000_000 / perSecond) : System.nanoTime();
      if (due - start > seconds * 1e9) {
        break;
      }
      sendOne(null, due);
      if (perSecond > 0 && stop.call()) {
        break;
      }
    }
    awaitAnswers();
  }

  /** Pays what a partition costs only once. */
  void breakInPartitions() throws Exception {
    int messagesEach = Math.max(producers.size(), Client.BREAK_IN_BYTES / load.messageBytes());
    for (int i = 0; i < load.partitions() * messagesEach; i++) {
      sendOne(i / messagesEach, System.nanoTime());
    }
    awaitAnswers();
  }

  private void awaitAnswers() throws Exception {
    for (Writer producer : producers) {
      producer.flush();
    }
    if (failure != null) {
      throw new IllegalStateException("a message was not acknowledged", failure);
    }
  }

  private void sendOne(Integer partition, long due) throws Exception {
    if (window != null) {
      window.acquire();
    }
    value.putInt(NUMBER_AT, sent).putLong(DUE_AT, due);
    producers.get(sent % producers.size()).send(sent, partition, value.array());
    sent++;
  }

  private static long waitUntil(long time) {
    while (System.nanoTime() < time) {
      LockSupport.parkNanos(time - System.nanoTime());
    }
    return time;
  }

  @Override
  public void accept(int partition, Throwable error) {
    if (error != null) {
      failure = error;
    } else if (pauses != null) {
      pauses.acknowledge(partition);
    }
    if (window != null) {
      window.release();
    }
  }

  @Override
  public void close() {
    producers.forEach(Writer::close);
  }
}
