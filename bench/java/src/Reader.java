import java.nio.ByteBuffer;
import java.time.Duration;

/** A consumer of some partitions, which belongs to no group and commits nothing. */
interface Reader extends AutoCloseable {
  /** Neighbouring partitions of a topic, each from its beginning. */
  record Range(String topic, int firstPartition, int partitions) {}

  interface Visitor {
    void visit(int partition, long offset, ByteBuffer value, long arrivalNanos);
  }

  /** Waits for messages and shows them to `visitor`; returns how many came. */
  int poll(Duration timeout, Visitor visitor);

  /** Of each partition, in order. Waits until all have a leader that answers. */
  long[] endOffsets(Duration timeout);

  /** The offset that it will read next. */
  long position(int partition);

  @Override
  void close();
}
