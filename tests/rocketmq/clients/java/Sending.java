import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageConst;
import org.apache.rocketmq.common.message.MessageQueue;

@SuppressWarnings("deprecation")
public final class Sending {
  private static final int LARGEST_BODY_BYTES = 4 << 20;

  public static void aMessageKeepsAllItsFields(Stage stage) throws Exception {
    var queue = Stage.createTopic(stage.topic, 3).get(2);
    Stage.send(stage.message("first"), queue);
    byte[] body = {0, 1, 2, (byte) 0xff, (byte) 0xc3, '\n'};
    var message = new Message(stage.topic, "payé", "order-1 客户-7", -77, body, true);
    var properties = Map.of("region", "eu", "città", "北京 \"a=b\", {c}\\", "__mine", " ");
    properties.forEach((name, value) -> MessageAccessor.putProperty(message, name, value));
    long before = System.currentTimeMillis();
    var result = Stage.send(message, queue);
    long after = System.currentTimeMillis();
    Expect.equal(queue, result.getMessageQueue());
    Expect.equal(1L, result.getQueueOffset());

    var both = Stage.read(queue, 2);
    var got = (MessageClientExt) both.get(1);
    Expect.equal(body, got.getBody());
    Expect.equal(UtilAll.crc32(body), got.getBodyCRC());
    Expect.equal(stage.topic, got.getTopic());
    Expect.equal(queue.getQueueId(), got.getQueueId());
    Expect.equal(1L, got.getQueueOffset());
    Expect.equal("payé", got.getTags());
    Expect.equal("order-1 客户-7", got.getKeys());
    Expect.equal(-77, got.getFlag());
    Expect.equal(properties, userProperties(got));
    Expect.equal(result.getMsgId(), got.getMsgId());
    Expect.equal(result.getOffsetMsgId(), got.getOffsetMsgId());
    Expect.equal(0, got.getReconsumeTimes());
    Expect.within(before, after, got.getBornTimestamp());
    Expect.within(got.getBornTimestamp(), after, got.getStoreTimestamp());
    Expect.equal("127.0.0.1", got.getBornHostString());

    var plain = both.get(0);
    Expect.equal(null, plain.getTags());
    Expect.equal(null, plain.getKeys());
    Expect.equal(0, plain.getFlag());
    Expect.equal(Map.of(), userProperties(plain));
  }

  public static void asyncSendsAreEachToldTheirPlace(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 4);
    var answers = new HashMap<String, CompletableFuture<SendResult>>();
    for (String body : Stage.numbered(0, 300)) {
      answers.put(body, sendAsync(Stage.PRODUCER, stage.message(body)));
    }
    for (var queue : queues) {
      var told = new TreeMap<Long, String>();
      for (var answer : answers.entrySet()) {
        var result = answer.getValue().get();
        if (result.getMessageQueue().equals(queue)) {
          Expect.equal(null, told.put(result.getQueueOffset(), answer.getKey()));
        }
      }
      var stored = new TreeMap<Long, String>();
      Stage.read(queue, told.size()).forEach(m -> stored.put(m.getQueueOffset(), Stage.body(m)));
      Expect.equal(told, stored);
    }
    Stage.read(queues, 300);
  }

  public static void oneWaySendsArrive(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    for (String body : Stage.numbered(0, 100)) {
      Stage.PRODUCER.sendOneway(stage.message(body));
    }
    Expect.equal(Stage.numbered(0, 100), Stage.sortedBodies(Stage.read(queues, 100)));
  }

  public static void aBatchBecomesItsMessagesInOrder(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(stage.message("before"), queue);
    var batch = new ArrayList<Message>();
    for (String body : Stage.numbered(0, 50)) {
      var message = stage.message(body);
      message.setTags("tag-" + body);
      message.setKeys("key-" + body);
      message.setFlag(batch.size());
      message.putUserProperty("of", body);
      batch.add(message);
    }
    var result = Stage.PRODUCER.send(batch, queue);
    Expect.equal(SendStatus.SEND_OK, result.getSendStatus());
    Expect.equal(1L, result.getQueueOffset());

    var stored = Stage.read(queue, 51).subList(1, 51);
    Expect.equal(Stage.numbered(0, 50), Stage.bodies(stored));
    for (int index = 0; index < 50; index++) {
      var got = (MessageClientExt) stored.get(index);
      Expect.equal("tag-" + Stage.body(got), got.getTags());
      Expect.equal("key-" + Stage.body(got), got.getKeys());
      Expect.equal(index, got.getFlag());
      Expect.equal(Map.of("of", Stage.body(got)), userProperties(got));
      Expect.equal(result.getMsgId().split(",")[index], got.getMsgId());
      Expect.equal(result.getOffsetMsgId().split(",")[index], got.getOffsetMsgId());
    }
  }

  public static void eachCompressionGivesTheBodyBack(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Expect.equal(sendInEachCompression(stage, queue), Stage.bodies(Stage.read(queue, 3)));
  }

  public static void bodiesOf4MibArriveAndLargerOnesAreRefused(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var uncompressing = stage.producer();
    uncompressing.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
    uncompressing.setMaxMessageSize(2 * LARGEST_BODY_BYTES);
    uncompressing.start();
    byte[] noise = new byte[LARGEST_BODY_BYTES];
    new Random(1).nextBytes(noise);
    byte[] zeros = new byte[LARGEST_BODY_BYTES];

    var tooLarge = new Message(stage.topic, new byte[LARGEST_BODY_BYTES + (1 << 20)]);
    var refusal =
        Expect.failure(MQBrokerException.class, () -> uncompressing.send(tooLarge, queue));
    Expect.equal(13, refusal.getResponseCode());
    uncompressing.send(new Message(stage.topic, "tag", "key", noise), queue);
    Stage.send(new Message(stage.topic, zeros), queue);
    var stored = Stage.read(queue, 2);
    Expect.equal(noise, stored.get(0).getBody());
    Expect.equal(zeros, stored.get(1).getBody());
  }

  public static void aSendCreatesItsTopic(Stage stage) throws Exception {
    var producer = stage.producer();
    producer.start();
    Expect.failure(MQClientException.class, () -> producer.fetchPublishMessageQueues(stage.topic));
    for (String body : Stage.numbered(0, 12)) {
      Expect.equal(SendStatus.SEND_OK, producer.send(stage.message(body)).getSendStatus());
    }
    var queues = Stage.queuesOf(stage.topic);
    Expect.equal(producer.getDefaultTopicQueueNums(), queues.size());
    Expect.equal(Stage.numbered(0, 12), Stage.sortedBodies(Stage.read(queues, 12)));
  }

  public static void namespacesKeepTheirTopicsApart(Stage stage) throws Exception {
    var inboxes = new HashMap<String, Inbox>();
    for (String namespace : List.of("red", "blue")) {
      Stage.createTopic(namespace + "%" + stage.topic, 1);
      var producer = stage.producer(new DefaultMQProducer(namespace, stage.group));
      producer.start();
      var result = producer.send(stage.message(namespace));
      Expect.equal(stage.topic, result.getMessageQueue().getTopic());
      var consumer = stage.pushConsumer(new DefaultMQPushConsumer(namespace, stage.group));
      consumer.subscribe(stage.topic, "*");
      inboxes.put(namespace, new Inbox(consumer));
    }
    for (var inbox : inboxes.entrySet()) {
      inbox.getValue().expect(List.of(inbox.getKey()));
      Expect.equal(stage.topic, inbox.getValue().messages.get(0).getTopic());
    }
  }

  /** Returns the bodies, each of which is long enough for the client to compress it. */
  static synchronized List<String> sendInEachCompression(Stage stage, MessageQueue queue)
      throws Exception {
    var bodies = new ArrayList<String>();
    for (String type : List.of("ZLIB", "LZ4", "ZSTD")) {
      // Version 4's setter changes the flag and not the compressor.
      System.setProperty("rocketmq.message.compressType", type);
      var producer = stage.producer();
      System.clearProperty("rocketmq.message.compressType");
      producer.start();
      String body = (type + " ").repeat(50_000);
      bodies.add(body);
      Expect.equal(SendStatus.SEND_OK, producer.send(stage.message(body), queue).getSendStatus());
    }
    return bodies;
  }

  static CompletableFuture<SendResult> sendAsync(DefaultMQProducer producer, Message message)
      throws Exception {
    var answer = new CompletableFuture<SendResult>();
    producer.send(message, new SendCallback() {
      @Override
      public void onSuccess(SendResult result) {
        answer.complete(result);
      }

      @Override
      public void onException(Throwable error) {
        answer.completeExceptionally(error);
      }
    });
    return answer.orTimeout(Expect.PATIENCE_MS, TimeUnit.MILLISECONDS);
  }

  static Map<String, String> userProperties(Message message) {
    var properties = new HashMap<>(message.getProperties());
    properties.keySet().removeAll(MessageConst.STRING_HASH_SET);
    properties.remove(MessageConst.PROPERTY_CONSUME_START_TIMESTAMP);
    properties.keySet().removeAll(Set.of("CLUSTER", "MSG_REGION", "TRACE_ON"));
    return properties;
  }
}
