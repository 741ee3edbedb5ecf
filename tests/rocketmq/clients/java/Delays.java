import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;

/** The brokers' delay levels are 1 s, 2 s, and then 1 s each. */
public final class Delays {
  /** RocketMQ rounds a time down to its timer's precision. */
  static final int ROUNDING_MS = Stage.ON_SILTMQ ? 0 : 100;

  public static void aDelayLevelHoldsAMessageBack(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var inbox = new Inbox(stage.pushConsumer());
    inbox.expectQueues(stage.topic, 1);
    var ids = new HashMap<String, String>();
    for (int level = 2; level >= 0; level--) {
      var message = stage.message(String.valueOf(level));
      message.setDelayTimeLevel(level);
      message.setTags("tag");
      message.setKeys("key");
      message.putUserProperty("kept", "yes");
      ids.put(Stage.body(message), Stage.send(message, queue).getMsgId());
    }
    inbox.expect(List.of("0", "1", "2"));
    for (var got : inbox.messages) {
      long dueMs = got.getBornTimestamp() + 1000 * Integer.parseInt(Stage.body(got));
      Expect.within(dueMs, Long.MAX_VALUE, Inbox.arrivalMs(got));
      Expect.equal(ids.get(Stage.body(got)), got.getMsgId());
      Expect.equal("tag key", got.getTags() + " " + got.getKeys());
      Expect.equal("yes", got.getProperty("kept"));
    }
  }

  /** Version 4 has no setters for these properties. */
  public static void aMessageWaitsForItsExactTime(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var inbox = new Inbox(stage.pushConsumer());
    inbox.expectQueues(stage.topic, 1);
    long now = System.currentTimeMillis();
    var dueMs = Map.of("at", now + 1700, "ms", now + 1300, "seconds", now + 2000, "past", now);
    Stage.send(timed(stage, "tomorrow", "TIMER_DELIVER_MS", now + 86_400_000), queue);
    Stage.send(timed(stage, "at", "TIMER_DELIVER_MS", now + 1700), queue);
    Stage.send(timed(stage, "ms", "TIMER_DELAY_MS", 1300), queue);
    Stage.send(timed(stage, "seconds", "TIMER_DELAY_SEC", 2), queue);
    Stage.send(timed(stage, "past", "TIMER_DELIVER_MS", now - 5000), queue);
    inbox.expect(List.copyOf(dueMs.keySet()));
    for (var got : inbox.messages) {
      Expect.within(dueMs.get(Stage.body(got)) - ROUNDING_MS, Long.MAX_VALUE, Inbox.arrivalMs(got));
    }
  }

  private static Message timed(Stage stage, String body, String property, long value) {
    var message = stage.message(body);
    MessageAccessor.putProperty(message, property, String.valueOf(value));
    return message;
  }
}
