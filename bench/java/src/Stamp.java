import java.nio.ByteBuffer;

/** The digits that begin a backlog's message, as in raw/entries.py. */
final class Stamp {
  private static final int PARTITION_END = 7;
  private static final int FIRST_OFFSET_END = 16; // that of its batch
  private static final int PLACE_END = 19; // in its batch

  static void write(byte[] value, int partition, long firstOffset, int place) {
    putNumber(value, 0, PARTITION_END, partition);
    putNumber(value, PARTITION_END, FIRST_OFFSET_END, firstOffset);
    putNumber(value, FIRST_OFFSET_END, PLACE_END, place);
  }

  static long partition(ByteBuffer value) {
    return number(value, 0, PARTITION_END);
  }

  static long offset(ByteBuffer value) {
    return number(value, PARTITION_END, FIRST_OFFSET_END)
        + number(value, FIRST_OFFSET_END, PLACE_END);
  }

  private static void putNumber(byte[] digits, int start, int end, long number) {
    for (int i = end - 1; i >= start; i--, number /= 10) {
      digits[i] = (byte) ('0' + number % 10);
    }
  }

  private static long number(ByteBuffer digits, int start, int end) {
    long number = 0;
    for (int i = start; i < end; i++) {
      number = number * 10 + digits.get(digits.position() + i) - '0';
    }
    return number;
  }
}
