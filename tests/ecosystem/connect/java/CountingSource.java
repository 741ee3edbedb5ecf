import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Counts up without end in each partition of `topic`, from where Connect's offsets say. */
public class CountingSource extends SourceConnector {
    private Map<String, String> settings;

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int tasks) {
        return IntStream.range(0, tasks).mapToObj(task -> {
            Map<String, String> own = new HashMap<>(settings);
            own.put("task", String.valueOf(task));
            return own;
        }).toList();
    }

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    @Override
    public Class<Counter> taskClass() {
        return Counter.class;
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

    public static class Counter extends SourceTask {
        private static final int RECORDS_PER_POLL = 5;
        private static final int PAUSE_MS = 100;

        private final Map<Integer, Long> counts = new HashMap<>();
        private String topic;

        @Override
        public void start(Map<String, String> settings) {
            topic = settings.get("topic");
            int first = Integer.parseInt(settings.get("task"));
            int step = Integer.parseInt(settings.get("tasks.max"));
            int partitions = Integer.parseInt(settings.get("topic.creation.default.partitions"));
            for (int partition = first; partition < partitions; partition += step) {
                var stored = context.offsetStorageReader().offset(Map.of("partition", partition));
                counts.put(partition, stored == null ? 0 : (Long) stored.get("count"));
            }
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(PAUSE_MS);
            List<SourceRecord> records = counts.entrySet().stream()
                .flatMap(count -> LongStream.rangeClosed(1, RECORDS_PER_POLL)
                    .mapToObj(step -> record(count.getKey(), count.getValue() + step)))
                .toList();
            counts.replaceAll((partition, count) -> count + RECORDS_PER_POLL);
            return records;
        }

        private SourceRecord record(int partition, long number) {
            return new SourceRecord(Map.of("partition", partition), Map.of("count", number),
                topic, partition, Schema.STRING_SCHEMA, String.valueOf(number));
        }

        @Override
        public String version() {
            return "1";
        }

        @Override
        public void stop() {}
    }
}
