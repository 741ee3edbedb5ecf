import java.util.Arrays;

/** Finds the longest time between two acknowledgements of one partition. */
final class Pauses {
  private final long[] latestByPartition;
  private long longest;

  Pauses(int partitions) {
    latestByPartition = new long[partitions];
    Arrays.fill(latestByPartition, System.nanoTime());
  }

  synchronized void acknowledge(int partition) {
    long now = System.nanoTime();
    longest = Math.max(longest, now - latestByPartition[partition]);
    latestByPartition[partition] = now;
  }

  synchronized double longestSeconds() {
    return longest / 1e9;
  }
}
