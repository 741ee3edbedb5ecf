import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.trace.TraceDataEncoder;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

@SuppressWarnings("deprecation")
public final class Finding {
  private static final String TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC";

  public static void aKeyFindsItsMessagesWithinATime(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    Stage.send(keyed(stage, "a", "order-1 alice"), queues.get(0));
    Stage.send(keyed(stage, "b", "order-2 alice"), queues.get(1));
    Stage.send(keyed(stage, "c", "order-10"), queues.get(0));
    // RocketMQ's index has times in whole seconds.
    Thread.sleep(1100);
    long between = System.currentTimeMillis();
    Thread.sleep(1100);
    Stage.send(keyed(stage, "d", "order-1"), queues.get(1));

    Expect.eventually(List.of("a", "d"), () -> find(stage, "order-1", 0, Long.MAX_VALUE));
    Expect.equal(List.of("a", "b"), find(stage, "alice", 0, Long.MAX_VALUE));
    Expect.equal(List.of("a"), find(stage, "order-1", 0, between));
    Expect.equal(List.of("d"), find(stage, "order-1", between, Long.MAX_VALUE));
    Expect.equal(List.of(), find(stage, "order", 0, Long.MAX_VALUE));
  }

  public static void aUniqueIdFindsItsMessage(Stage stage) throws Exception {
    var queue = Stage.createTopic(stage.topic, 2).get(1);
    Stage.send(stage.message("other"), queue);
    var result = Stage.send(keyed(stage, "wanted", "key"), queue);
    // Not through viewMessage, which first dials whatever address the id's digits spell.
    var client = Stage.PRODUCER.getDefaultMQProducerImpl();
    Expect.eventually("wanted key 1", () -> {
      try {
        var found = client.queryMessageByUniqKey(stage.topic, result.getMsgId());
        return Stage.body(found) + " " + found.getKeys() + " " + found.getQueueOffset();
      } catch (MQClientException none) {
        return none;
      }
    });
  }

  public static void anOffsetIdFindsItsMessage(Stage stage) throws Exception {
    var queue = Stage.createTopic(stage.topic, 2).get(1);
    Stage.send(stage.message("other"), queue);
    var result = Stage.send(keyed(stage, "wanted", "key"), queue);
    Expect.that(result.getOffsetMsgId().startsWith("7F000001"), "not on loopback: " + result);
    var found = Stage.PRODUCER.viewMessage(stage.topic, result.getOffsetMsgId());
    Expect.equal("wanted", Stage.body(found));
    Expect.equal(stage.topic, found.getTopic());
    Expect.equal(result.getMsgId(), found.getMsgId());
    Expect.equal(queue.getQueueId(), found.getQueueId());
    Expect.equal(1L, found.getQueueOffset());
  }

  public static void theTraceTopicTellsWhoSentAndWhoConsumed(Stage stage) throws Exception {
    stage.createQueue();
    var producer = stage.producer(new DefaultMQProducer(stage.group + "-senders", true, null));
    producer.start();
    var consumer = stage.pushConsumer(new DefaultMQPushConsumer(stage.group, true, null));
    consumer.subscribe(stage.topic, "*");
    var inbox = new Inbox(consumer);
    String id = producer.send(keyed(stage, "traced", "key")).getMsgId();
    inbox.expect(List.of("traced"));

    var expected = Set.of(
        "Pub " + stage.group + "-senders", "SubBefore " + stage.group, "SubAfter " + stage.group);
    Expect.eventually(expected, () -> {
      var steps = new HashSet<String>();
      for (var trace : query(TRACE_TOPIC, id, 0, Long.MAX_VALUE)) {
        for (var step : TraceDataEncoder.decoderFromTraceDataString(Stage.body(trace))) {
          if (step.getTraceBeans().get(0).getMsgId().equals(id)) {
            steps.add(step.getTraceType() + " " + step.getGroupName());
          }
        }
      }
      return steps;
    });
  }

  private static Message keyed(Stage stage, String body, String keys) {
    return new Message(stage.topic, null, keys, body.getBytes(UTF_8));
  }

  private static List<String> find(Stage stage, String key, long fromMs, long toMs)
      throws Exception {
    return Stage.sortedBodies(query(stage.topic, key, fromMs, toMs));
  }

  private static List<MessageExt> query(String topic, String key, long fromMs, long toMs)
      throws Exception {
    try {
      return Stage.PRODUCER.queryMessage(topic, key, 32, fromMs, toMs).getMessageList();
    } catch (MQClientException none) {
      return List.of();
    }
  }
}
