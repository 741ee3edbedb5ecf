import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/**
 * Writes each number into its partition's file in `directory`, at the slot of its offset.
 *
 * Connect gives a sink some records again after a crash, and those overwrite themselves. One that
 * the broker holds twice, or has aborted, takes a slot of its own and so shows.
 */
public class SlotSink extends SinkConnector {
    private Map<String, String> settings;

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int tasks) {
        return Collections.nCopies(tasks, settings);
    }

    @Override
    public Class<Writer> taskClass() {
        return Writer.class;
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef();
    }

    @Override
    public String version() {
        return "1";
    }

    @Override
    public void stop() {}

    public static class Writer extends SinkTask {
        private Path directory;

        @Override
        public void start(Map<String, String> settings) {
            directory = Path.of(settings.get("directory"));
        }

        @Override
        public void put(Collection<SinkRecord> records) {
            for (SinkRecord record : records) {
                long number = Long.parseLong((String) record.value());
                Path path = directory.resolve(record.kafkaPartition().toString());
                try (FileChannel file = FileChannel.open(path, CREATE, WRITE)) {
                    ByteBuffer slot = ByteBuffer.allocate(Long.BYTES).putLong(0, number);
                    file.write(slot, record.kafkaOffset() * Long.BYTES);
                } catch (IOException error) {
                    throw new UncheckedIOException(error);
                }
            }
        }

        @Override
        public String version() {
            return "1";
        }

        @Override
        public void stop() {}
    }
}
