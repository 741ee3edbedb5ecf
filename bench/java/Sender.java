import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Sends messages that begin with their number and the time at which they were due. */
final class Sender implements Callback, AutoCloseable {
  static final int NUMBER_AT = 0;
  static final int DUE_AT = Integer.BYTES;
  private static final int BREAK_IN_BYTES = 6 * 1024;

  private final Load load;
  private final List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();
  private final Semaphore window;
  private final int[] uncommitted; // by producer
  // Reused, since send() copies them into a batch before it returns.
  private final ByteBuffer key = ByteBuffer.allocate(Integer.BYTES);
  private final ByteBuffer value;
  private volatile Exception failure;
  private volatile Pauses pauses; // only of a paced round, since it costs time for each message
  private int sent;

  Sender(Load load, String address) {
    this.load = load;
    window = load.window() > 0 ? new Semaphore(load.window()) : null;
    value = ByteBuffer.allocate(load.messageBytes());
    new Random(0).nextBytes(value.array());
    var bytes = new ByteArraySerializer();
    for (int i = 0; i < load.producers(); i++) {
      var settings = load.settingsFor(address);
      if (load.isTransactional()) {
        settings.put("transactional.id", "bench-" + i);
      }
      producers.add(new KafkaProducer<>(settings, bytes, bytes));
    }
    uncommitted = new int[load.producers()];
    if (load.isTransactional()) {
      producers.forEach(KafkaProducer::initTransactions);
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

  /**
   * Pays what a partition costs only once: the producer's first message to it, which copies a map
   * of all the others, and Kafka's first index entry, which maps two files after 4 KiB.
   */
  void breakInPartitions() throws Exception {
    int messagesEach = Math.max(producers.size(), BREAK_IN_BYTES / load.messageBytes());
    for (int i = 0; i < load.partitions() * messagesEach; i++) {
      sendOne(i / messagesEach, System.nanoTime());
    }
    awaitAnswers();
  }

  private void awaitAnswers() throws Exception {
    for (int i = 0; i < producers.size(); i++) {
      commit(i);
    }
    producers.forEach(KafkaProducer::flush);
    if (failure != null) {
      throw failure;
    }
  }

  private void sendOne(Integer partition, long due) throws InterruptedException {
    if (window != null) {
      window.acquire();
    }
    key.putInt(0, sent);
    value.putInt(NUMBER_AT, sent).putLong(DUE_AT, due);
    byte[] keyBytes = load.keyed() ? key.array() : null;
    var message = new ProducerRecord<>(Load.TOPIC, partition, keyBytes, value.array());
    int index = sent++ % producers.size();
    if (load.isTransactional() && uncommitted[index]++ == 0) {
      producers.get(index).beginTransaction();
    }
    producers.get(index).send(message, this);
    if (uncommitted[index] == load.transactionMessages()) {
      commit(index);
    }
  }

  private void commit(int index) {
    if (uncommitted[index] > 0) {
      producers.get(index).commitTransaction();
      uncommitted[index] = 0;
    }
  }

  private static long waitUntil(long time) {
    while (System.nanoTime() < time) {
      LockSupport.parkNanos(time - System.nanoTime());
    }
    return time;
  }

  @Override
  public void onCompletion(RecordMetadata metadata, Exception error) {
    if (error != null) {
      failure = error;
    } else if (pauses != null) {
      pauses.acknowledge(metadata.partition());
    }
    if (window != null) {
      window.release();
    }
  }

  @Override
  public void close() {
    producers.forEach(KafkaProducer::close);
  }
}
