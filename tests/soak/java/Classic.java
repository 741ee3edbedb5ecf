import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * RocketMQ's classic Java client: plain, delayed and half messages, and push consumers that retry.
 * It prints the events of events.py. A line of input stops the sender, and the input's end all.
 * Arguments: the seed, the longest delay in milliseconds, and the most deliveries.
 */
public class Classic {
  private static final String TOPIC = "classic", SENDER = "classic-sender", GROUP = "pushed";
  private static final int REPEATS = 8, REFRESH_MS = 5000;
  private static volatile boolean isSending = true;
  private static Random random;
  private static int longestDelayMs, maxDeliveries;

  public static void main(String[] arguments) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    random = new Random(Long.parseLong(arguments[0]));
    longestDelayMs = Integer.parseInt(arguments[1]);
    maxDeliveries = Integer.parseInt(arguments[2]);
    var producer = new TransactionMQProducer(SENDER);
    tune(producer, SENDER);
    producer.setRetryTimesWhenSendFailed(0); // So a duplicate can only be the broker's doing.
    producer.setSendMsgTimeout(8000);
    producer.setTransactionListener(new Verdicts());
    producer.start();
    new Thread(() -> sendAll(producer)).start();
    new Thread(Classic::replaceConsumers).start();
    var input = new BufferedReader(new InputStreamReader(System.in));
    input.readLine();
    isSending = false;
    input.readLine();
    Runtime.getRuntime().halt(0);
  }

  private static void tune(ClientConfig client, String instance) {
    client.setClientIP("127.0.0.1");
    client.setInstanceName(instance);
    client.setPollNameServerInterval(REFRESH_MS);
    client.setHeartbeatBrokerInterval(REFRESH_MS);
  }

  private static void sendAll(TransactionMQProducer producer) {
    for (int number = 0; isSending; number++) {
      try {
        send(producer, number, new Message(TOPIC, encode(number).getBytes()));
      } catch (Exception error) {
        noteSetback(SENDER, error);
      }
      LockSupport.parkNanos(400_000_000);
    }
    note(TOPIC, "stopped", null, null, null);
  }

  private static void send(TransactionMQProducer producer, int number, Message message)
      throws Exception {
    int way = random.nextInt(6);
    if (way == 0) {
      note(SENDER, "held", number, null, null);
      producer.sendMessageInTransaction(message, random.nextBoolean());
      return;
    }
    boolean isDelayed = way == 1;
    Long dueMs = isDelayed ? System.currentTimeMillis() + random.nextInt(longestDelayMs) : null;
    if (isDelayed) {
      message.setDeliverTimeMs(dueMs);
    }
    note(SENDER, isDelayed ? "held" : "sent", number, null, dueMs);
    var result = producer.send(message);
    if (result.getSendStatus() == SendStatus.SEND_OK) {
      note(SENDER, "acknowledged", number, result.getQueueOffset(), null);
    }
  }

  private static final class Verdicts implements TransactionListener {
    @Override
    public LocalTransactionState executeLocalTransaction(Message half, Object isDecidedNow) {
      int number = decode(half);
      if (isToCommit(number)) {
        note(SENDER, "acknowledged", number, null, null);
      }
      return (Boolean) isDecidedNow ? decide(number) : LocalTransactionState.UNKNOW;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt half) {
      note(SENDER, "checked", decode(half), null, null);
      return decide(decode(half));
    }

    private static boolean isToCommit(int number) {
      return number % 3 != 0;
    }

    private static LocalTransactionState decide(int number) {
      note(SENDER, isToCommit(number) ? "due" : "withdrawn", number, null, null);
      return isToCommit(number)
          ? LocalTransactionState.COMMIT_MESSAGE
          : LocalTransactionState.ROLLBACK_MESSAGE;
    }
  }

  /** Each shares the queues with the one before it for a while. */
  private static void replaceConsumers() {
    DefaultMQPushConsumer older = null;
    for (int member = 0; ; member++) {
      var consumer = new DefaultMQPushConsumer(GROUP);
      tune(consumer, "member-" + member);
      consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
      consumer.setMaxReconsumeTimes(maxDeliveries - 1);
      consumer.setConsumeThreadMin(2);
      consumer.setAwaitTerminationMillisWhenShutdown(5000);
      consumer.registerMessageListener((MessageListenerConcurrently) (got, context) -> work(got.get(0)));
      try {
        consumer.subscribe(TOPIC, "*");
        consumer.start();
      } catch (Exception error) {
        noteSetback(GROUP, error);
      }
      LockSupport.parkNanos(20_000_000_000L);
      if (older != null) {
        older.shutdown();
      }
      older = consumer;
      LockSupport.parkNanos(30_000_000_000L);
    }
  }

  private static ConsumeConcurrentlyStatus work(MessageExt got) {
    int number = decode(got);
    note(GROUP, "pushed", number, null, null);
    if (number % 29 == 0 || (number % 7 == 0 && got.getReconsumeTimes() == 0)) {
      return ConsumeConcurrentlyStatus.RECONSUME_LATER;
    }
    note(GROUP, "done", number, null, false);
    return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
  }

  private static String encode(int number) {
    return (SENDER + " " + number + " " + REPEATS + ";").repeat(REPEATS);
  }

  private static int decode(Message message) {
    var body = new String(message.getBody());
    var words = body.split(" ");
    int number = words.length > 1 && words[1].matches("\\d{1,9}") ? Integer.parseInt(words[1]) : -1;
    if (!body.equals(encode(number))) {
      note(SENDER, "wrong", null, null, quoted("a garbled message: " + body));
    }
    return number;
  }

  private static void noteSetback(String client, Exception error) {
    note(client, "setback", null, null, quoted(error.toString()));
  }

  private static String quoted(String text) {
    return '"' + text.substring(0, Math.min(300, text.length())).replaceAll("[^ -~]|[\"\\\\]", " ") + '"';
  }

  private static void note(String client, String kind, Integer number, Long offset, Object detail) {
    var message = number == null ? null : "[\"" + SENDER + "\"," + number + "]";
    System.out.println(String.format(
        "[%d,\"%s\",\"%s\",\"%s\",%s,null,%s,%s]",
        System.currentTimeMillis(), client, kind, TOPIC, message, offset, detail));
  }
}
