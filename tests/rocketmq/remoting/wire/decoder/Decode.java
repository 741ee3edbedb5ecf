import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import org.apache.rocketmq.client.impl.consumer.ProcessQueue;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;

/** Reads a pull's body as a push consumer does, and prints a line for each message. */
public class Decode {
    public static void main(String[] arguments) throws Exception {
        List<MessageExt> messages = MessageDecoder.decodes(ByteBuffer.wrap(System.in.readAllBytes()));
        new ProcessQueue().putMessage(messages);
        for (MessageExt message : messages) {
            StringBuilder line = new StringBuilder();
            for (long number : new long[] {
                message.getQueueOffset(), message.getCommitLogOffset(), message.getFlag(),
                message.getReconsumeTimes(), message.getBornTimestamp(), message.getStoreTimestamp()
            }) {
                line.append(number).append(' ');
            }
            line.append(message.getTopic()).append(' ').append(HexFormat.of().formatHex(message.getBody()));
            message.getProperties().forEach((name, value) -> line.append(' ').append(hex(name + "\1" + value)));
            System.out.println(line);
        }
    }

    private static String hex(String text) {
        return HexFormat.of().formatHex(text.getBytes(StandardCharsets.UTF_8));
    }
}
