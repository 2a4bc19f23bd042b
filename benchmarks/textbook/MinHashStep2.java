import java.io.IOException;
import java.util.Locale;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Counts each pair's shared min-hashes, and keeps the pairs that share enough. */
final class MinHashStep2 {
  static Job configure(Job job) {
    job.setMapperClass(One.class);
    job.setMapOutputValueClass(IntWritable.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(Keep.class);
    return job;
  }

  /** {@code user_a TAB user_b} becomes (that pair, 1). */
  static final class One extends Mapper<LongWritable, Text, Text, IntWritable> {
    private static final IntWritable ONE = new IntWritable(1);

    @Override
    protected void map(LongWritable offset, Text pair, Context context)
        throws IOException, InterruptedException {
      context.write(pair, ONE);
    }
  }

  /** Writes {@code distance TAB user_a TAB user_b}. */
  static final class Keep extends Reducer<Text, IntWritable, Text, Text> {
    private double threshold;

    @Override
    protected void setup(Context context) {
      threshold = context.getConfiguration().getDouble("textbook.threshold", 0.7);
    }

    @Override
    protected void reduce(Text pair, Iterable<IntWritable> counts, Context context)
        throws IOException, InterruptedException {
      int shared = 0;
      for (IntWritable count : counts) {
        shared += count.get();
      }
      double similarity = (double) shared / MinHashStep1.HASHES;
      if (similarity >= threshold) {
        context.write(new Text(String.format(Locale.ROOT, "%.6f", 1 - similarity)), pair);
      }
    }
  }
}
