import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullCallback;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Pulls as a push consumer does: 32 messages at a time, with one request in flight for each queue.
 * The push consumer itself can't read chosen queues, and the lite one holds a thread for each pull.
 */
@SuppressWarnings("deprecation")
final class RocketmqReader implements Reader {
  private static final int PULL_MESSAGES = 32;
  private static final int PULLS_IN_FLIGHT = 1000;

  private final Client client;
  private final Range range;
  private final boolean longPolls;
  private final Queue<Cursor> behind = new ArrayDeque<>();
  private final Queue<Cursor> caughtUp = new ArrayDeque<>();
  private final BlockingQueue<Cursor> answered = new LinkedBlockingQueue<>();
  private DefaultMQPullConsumer consumer;
  private List<Cursor> cursors;
  private int inFlight;

  private final class Cursor implements PullCallback {
    final MessageQueue queue;
    long offset;
    PullResult result;
    Throwable failure;

    Cursor(MessageQueue queue) {
      this.queue = queue;
    }

    @Override
    public void onSuccess(PullResult found) {
      result = found;
      answered.add(this);
    }

    @Override
    public void onException(Throwable error) {
      failure = error;
      answered.add(this);
    }
  }

  /** Without `longPolls` it leaves no request waiting, which later sends would have to answer. */
  RocketmqReader(Client client, Range range, boolean longPolls) {
    this.client = client;
    this.range = range;
    this.longPolls = longPolls;
  }

  @Override
  public int poll(Duration timeout, Visitor visitor) {
    return connected(
        () -> {
          long deadline = System.nanoTime() + timeout.toNanos();
          int count = 0;
          while (count == 0 && System.nanoTime() < deadline) {
            pullMore();
            Cursor cursor = answered.poll(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
            count = cursor == null ? 0 : take(cursor, visitor);
          }
          return count;
        });
  }

  private void pullMore() throws Exception {
    if (longPolls || (inFlight == 0 && behind.isEmpty())) {
      behind.addAll(caughtUp);
      caughtUp.clear();
    }
    for (; inFlight < PULLS_IN_FLIGHT && !behind.isEmpty(); inFlight++) {
      Cursor next = behind.remove();
      if (longPolls) {
        consumer.pullBlockIfNotFound(next.queue, "*", next.offset, PULL_MESSAGES, next);
      } else {
        consumer.pull(next.queue, "*", next.offset, PULL_MESSAGES, next);
      }
    }
  }

  private int take(Cursor cursor, Visitor visitor) {
    inFlight--;
    PullResult result = cursor.result;
    cursor.result = null;
    if (cursor.failure != null || result.getPullStatus() == PullStatus.OFFSET_ILLEGAL) {
      throw new IllegalStateException(
          "a pull of " + cursor.queue + " at " + cursor.offset + " gave " + result, cursor.failure);
    }
    cursor.offset = result.getNextBeginOffset();
    (cursor.offset < result.getMaxOffset() ? behind : caughtUp).add(cursor);
    if (result.getPullStatus() != PullStatus.FOUND) {
      return 0;
    }
    long now = System.nanoTime();
    for (var message : result.getMsgFoundList()) {
      var value = ByteBuffer.wrap(message.getBody());
      visitor.visit(message.getQueueId(), message.getQueueOffset(), value, now);
    }
    return result.getMsgFoundList().size();
  }

  @Override
  public long[] endOffsets(Duration timeout) {
    return connected(
        () -> {
          long[] ends = new long[cursors.size()];
          for (int i = 0; i < ends.length; i++) {
            MessageQueue queue = cursors.get(i).queue;
            ends[i] = Client.patiently(() -> consumer.maxOffset(queue));
          }
          return ends;
        });
  }

  @Override
  public long position(int partition) {
    return connected(() -> cursors.get(partition - range.firstPartition()).offset);
  }

  /** It connects at its first use, since the topic may be younger than it. */
  private <T> T connected(Callable<T> work) {
    try {
      if (consumer == null) {
        connect();
      }
      return work.call();
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
  }

  private void connect() throws Exception {
    consumer = client.configured(new DefaultMQPullConsumer("bench"));
    consumer.setEnableRebalance(false);
    consumer.setConsumerPullTimeoutMillis(Client.PATIENCE.toMillis());
    consumer.setConsumerTimeoutMillisWhenSuspend(Client.PATIENCE.toMillis());
    consumer.start();
    cursors =
        Client.queues(() -> consumer.fetchSubscribeMessageQueues(range.topic()))
            .subList(range.firstPartition(), range.firstPartition() + range.partitions())
            .stream()
            .map(Cursor::new)
            .toList();
    behind.addAll(cursors);
  }

  @Override
  public void close() {
    if (consumer != null) {
      consumer.shutdown();
    }
  }
}
