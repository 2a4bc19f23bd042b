import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.StringTokenizer;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.thirdparty.com.google.common.hash.HashFunction;
import org.apache.hadoop.thirdparty.com.google.common.hash.Hashing;

/** Writes {@code user_a TAB user_b} once for each min-hash that the two users share. */
final class MinHashStep1 {
  static final int HASHES = 15;

  static Job configure(Job job) {
    job.setMapperClass(Sign.class);
    job.setReducerClass(Pair.class);
    return job;
  }

  /** {@code user app app ...} becomes ({@code i_minhash}, user) for each hash. */
  static final class Sign extends Mapper<LongWritable, Text, Text, Text> {
    private final HashFunction[] hashes = new HashFunction[HASHES];
    private final int[] least = new int[HASHES];
    private final Text key = new Text();
    private final Text user = new Text();

    @Override
    protected void setup(Context context) {
      Arrays.setAll(hashes, Hashing::murmur3_32_fixed);
    }

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      StringTokenizer fields = new StringTokenizer(line.toString());
      if (fields.countTokens() < 2) {
        return;
      }
      user.set(fields.nextToken());
      Arrays.fill(least, Integer.MAX_VALUE);
      while (fields.hasMoreTokens()) {
        byte[] app = fields.nextToken().getBytes(StandardCharsets.UTF_8);
        for (int i = 0; i < HASHES; i++) {
          least[i] = Math.min(least[i], hashes[i].hashBytes(app).asInt());
        }
      }
      for (int i = 0; i < HASHES; i++) {
        key.set(i + "_" + least[i]);
        context.write(key, user);
      }
    }
  }

  /** Every two users under one key, the smaller id first. */
  static final class Pair extends Reducer<Text, Text, Text, Text> {
    @Override
    protected void reduce(Text key, Iterable<Text> values, Context context)
        throws IOException, InterruptedException {
      List<Text> users = new ArrayList<>();
      values.forEach(user -> users.add(new Text(user)));
      users.sort(null);
      for (int a = 0; a < users.size(); a++) {
        for (int b = a + 1; b < users.size(); b++) {
          context.write(users.get(a), users.get(b));
        }
      }
    }
  }
}
