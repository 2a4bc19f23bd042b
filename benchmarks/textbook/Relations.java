import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.StringTokenizer;
import java.util.TreeSet;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;

/** Writes {@code picture_a TAB picture_b TAB owner,owner,...}, the owners in any order. */
final class Relations {
  private static final byte[] TAB = {'\t'};
  private static final byte[] COMMA = {','};

  static Job configure(Job job) {
    job.setMapperClass(Pair.class);
    job.setReducerClass(Join.class);
    return job;
  }

  private static void append(Text text, byte[] separator, Text more) {
    if (text.getLength() > 0) {
      text.append(separator, 0, 1);
    }
    text.append(more.getBytes(), 0, more.getLength());
  }

  /** {@code owner picture picture ...} becomes (pair, owner) for every two pictures. */
  static final class Pair extends Mapper<LongWritable, Text, Text, Text> {
    private final Text pair = new Text();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      StringTokenizer fields = new StringTokenizer(line.toString());
      if (!fields.hasMoreTokens()) {
        return;
      }
      Text owner = new Text(fields.nextToken());
      TreeSet<Text> distinct = new TreeSet<>();
      while (fields.hasMoreTokens()) {
        distinct.add(new Text(fields.nextToken()));
      }
      List<Text> pictures = new ArrayList<>(distinct);
      for (int a = 0; a < pictures.size(); a++) {
        for (int b = a + 1; b < pictures.size(); b++) {
          pair.set(pictures.get(a));
          append(pair, TAB, pictures.get(b));
          context.write(pair, owner);
        }
      }
    }
  }

  static final class Join extends Reducer<Text, Text, Text, Text> {
    private final Text joined = new Text();

    @Override
    protected void reduce(Text pair, Iterable<Text> owners, Context context)
        throws IOException, InterruptedException {
      joined.clear();
      for (Text owner : owners) {
        append(joined, COMMA, owner);
      }
      context.write(pair, joined);
    }
  }
}
