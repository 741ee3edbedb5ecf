import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Creates a topic and writes a backlog as raw/stream.py does: each lap gives every queue one batch.
 * Its arguments are the address, topic, queues, laps, messages in a batch, and bytes in a message.
 */
public final class Filler {
  private static final int BATCHES_IN_FLIGHT = 200;

  public static void main(String[] arguments) {
    try {
      fill(arguments);
      System.out.println("filled");
      System.exit(0);
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1); // the client's threads are still running
    }
  }

  private static void fill(String[] arguments) throws Throwable {
    var producer = new Client(arguments[0], Map.of()).startProducer();
    var queues = Client.createTopic(producer, arguments[1], Integer.parseInt(arguments[2]));
    int laps = Integer.parseInt(arguments[3]);
    int batchMessages = Integer.parseInt(arguments[4]);
    byte[] filler = new byte[Integer.parseInt(arguments[5])];
    new Random(0).nextBytes(filler);

    var failure = new AtomicReference<Throwable>();
    Writer.Answers answers = (queue, error) -> failure.compareAndSet(null, error);
    var window = new Window(BATCHES_IN_FLIGHT, answers);
    for (int lap = 0; lap < laps && failure.get() == null; lap++) {
      for (MessageQueue queue : queues) {
        producer.send(batch(queue, lap, batchMessages, filler), queue, window.enter());
      }
    }
    window.awaitAnswers();
    if (failure.get() != null) {
      throw failure.get();
    }
  }

  private static List<Message> batch(MessageQueue queue, int lap, int messages, byte[] filler) {
    List<Message> batch = new ArrayList<>();
    for (int place = 0; place < messages; place++) {
      byte[] value = filler.clone();
      Stamp.write(value, queue.getQueueId(), (long) lap * messages, place);
      batch.add(new Message(queue.getTopic(), value));
    }
    return batch;
  }
}
