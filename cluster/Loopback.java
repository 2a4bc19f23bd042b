import static java.lang.constant.ConstantDescs.CD_boolean;

import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.MethodModel;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;

/** A Java agent that binds a socket to loopback when its caller asks for the wildcard address. */
public class Loopback implements ClassFileTransformer {
  private static final ClassDesc INET_ADDRESS = ClassDesc.of("java.net.InetAddress");
  private static final String BIND_DESCRIPTOR =
      "(Ljava/net/ProtocolFamily;Ljava/io/FileDescriptor;Ljava/net/InetAddress;I)V";
  private static final int ADDRESS_SLOT = 2;
  private static boolean isPatched;

  public static void premain(String arguments, Instrumentation jvm) throws Exception {
    Class<?> net = Class.forName("sun.nio.ch.Net"); // every socket type binds through this class
    Loopback transformer = new Loopback();
    jvm.addTransformer(transformer, true);
    jvm.retransformClasses(net);
    jvm.removeTransformer(transformer);
    // The JVM discards a transformer's exceptions, which would leave the ports open silently.
    if (!isPatched) {
      throw new IllegalStateException("cannot patch sun.nio.ch.Net.bind in " + Runtime.version());
    }
  }

  @Override
  public byte[] transform(
      ClassLoader loader, String name, Class<?> type, ProtectionDomain domain, byte[] bytecode) {
    if (!"sun/nio/ch/Net".equals(name)) return null;
    var model = ClassFile.of().parse(bytecode);
    var patch = ClassTransform.transformingMethodBodies(Loopback::isBind, new AddressRewriter());
    byte[] patched = ClassFile.of().transformClass(model, patch);
    isPatched = model.methods().stream().anyMatch(Loopback::isBind);
    return patched;
  }

  private static boolean isBind(MethodModel method) {
    return method.methodName().equalsString("bind")
        && method.methodType().equalsString(BIND_DESCRIPTOR);
  }

  /** Prepends {@code if (address.isAnyLocalAddress()) address = getLoopbackAddress();}. */
  private static class AddressRewriter implements CodeTransform {
    @Override
    public void atStart(CodeBuilder code) {
      code.aload(ADDRESS_SLOT)
          .invokevirtual(INET_ADDRESS, "isAnyLocalAddress", MethodTypeDesc.of(CD_boolean))
          .ifThen(
              block ->
                  block
                      .invokestatic(
                          INET_ADDRESS, "getLoopbackAddress", MethodTypeDesc.of(INET_ADDRESS))
                      .astore(ADDRESS_SLOT));
    }

    @Override
    public void accept(CodeBuilder code, CodeElement element) {
      code.with(element);
    }
  }
}
