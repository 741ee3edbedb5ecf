import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * Sends numbered messages of several keys, and prints each that is acknowledged or consumed. A line
 * of input starts the consumers, and the next stops the senders. The first send makes "ordered".
 */
public class Traffic {
    private static final int KEYS = 4;
    private static volatile boolean isSending = true;
    private static int refreshMs;

    public static void main(String[] arguments) throws Exception {
        refreshMs = Integer.parseInt(arguments[0]);
        var producer = new DefaultMQProducer("senders");
        tune(producer);
        producer.start();
        var senders = new Thread[KEYS];
        for (int key = 0; key < KEYS; key++) {
            int own = key;
            senders[key] = new Thread(() -> sendAll(producer, own));
            senders[key].start();
        }
        var input = new BufferedReader(new InputStreamReader(System.in));
        input.readLine();
        for (int member = 0; member < 2; member++) {
            var concurrent = consumer("concurrent", "spread", member);
            concurrent.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                report(messages);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
            concurrent.start();
            var orderly = consumer("orderly", "ordered", member);
            orderly.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                report(messages);
                return ConsumeOrderlyStatus.SUCCESS;
            });
            orderly.start();
        }
        input.readLine();
        isSending = false;
        for (var sender : senders) {
            sender.join();
        }
        System.out.println("stopped");
        input.readLine();
        System.exit(0);
    }

    private static void tune(ClientConfig client) {
        client.setClientIP("127.0.0.1");
        client.setPollNameServerInterval(refreshMs);
        client.setHeartbeatBrokerInterval(refreshMs);
    }

    private static DefaultMQPushConsumer consumer(String group, String topic, int member)
            throws Exception {
        var consumer = new DefaultMQPushConsumer(group);
        tune(consumer);
        consumer.setInstanceName("member-" + member);
        consumer.setVipChannelEnabled(member == 1);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.getDefaultMQPushConsumerImpl()
                .setPullTimeDelayMillsWhenException(Math.min(refreshMs, 3000));
        consumer.subscribe(topic, "*");
        return consumer;
    }

    private static void sendAll(DefaultMQProducer producer, int key) {
        for (int number = 0; isSending; number++) {
            byte[] body = (key + " " + number).getBytes();
            var ordered = new Message("ordered", body);
            MessageQueueSelector byKey = (queues, message, none) -> queues.get(key % queues.size());
            persist(ordered, () -> producer.send(ordered, byKey, null));
            var spread = new Message("spread", body);
            persist(spread, () -> producer.send(spread));
        }
    }

    private static void persist(Message message, Callable<SendResult> send) {
        for (boolean isSent = false; !isSent; pause()) {
            try {
                var result = send.call();
                isSent = result.getSendStatus() == SendStatus.SEND_OK;
                print(isSent ? "acknowledged" : "failed", message, "-", result.getQueueOffset());
            } catch (Exception error) {
                System.out.println("failed " + error.toString().replace('\n', ' '));
            }
        }
    }

    private static void pause() {
        LockSupport.parkNanos(20_000_000);
    }

    private static void report(List<MessageExt> messages) {
        for (var each : messages) {
            var queue = each.getBrokerName() + "/" + each.getQueueId();
            print("consumed", each, queue, each.getQueueOffset());
        }
    }

    private static void print(String event, Message message, String queue, long offset) {
        var body = new String(message.getBody());
        System.out.println(String.join(" ", event, message.getTopic(), body, queue, "" + offset));
    }
}
