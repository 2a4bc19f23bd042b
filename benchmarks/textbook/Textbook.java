import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Counter;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.TaskCounter;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * {@code hadoop jar textbook.jar Textbook similar|relations INPUT OUTPUT}.
 *
 * <p>Prints each step's task counters to stdout as {@code step TAB name TAB value}.
 */
public final class Textbook extends Configured implements Tool {
  public static void main(String[] arguments) throws Exception {
    System.exit(ToolRunner.run(new Configuration(), new Textbook(), arguments));
  }

  @Override
  public int run(String[] arguments) throws Exception {
    Path input = new Path(arguments[1]);
    Path output = new Path(arguments[2]);
    if (arguments[0].equals("relations")) {
      return finish(Relations.configure(step("relations", input, output))) ? 0 : 1;
    }
    Path pairs = output.suffix("-pairs");
    boolean done =
        finish(MinHashStep1.configure(step("step1", input, pairs)))
            && finish(MinHashStep2.configure(step("step2", pairs, output)));
    pairs.getFileSystem(getConf()).delete(pairs, true);
    return done ? 0 : 1;
  }

  private Job step(String name, Path input, Path output) throws IOException {
    Job job = Job.getInstance(getConf(), name);
    job.setJarByClass(Textbook.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileInputFormat.addInputPath(job, input);
    FileOutputFormat.setOutputPath(job, output);
    // Even a small input gets as many mappers as reducers, so that no core idles.
    long bytes = input.getFileSystem(getConf()).getContentSummary(input).getLength();
    FileInputFormat.setMaxInputSplitSize(job, bytes / job.getNumReduceTasks() + 1);
    return job;
  }

  private static boolean finish(Job job) throws Exception {
    if (!job.waitForCompletion(true)) {
      return false;
    }
    for (Counter counter : job.getCounters().getGroup(TaskCounter.class.getName())) {
      System.out.println(job.getJobName() + "\t" + counter.getName() + "\t" + counter.getValue());
    }
    return true;
  }
}
