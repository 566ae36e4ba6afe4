package saiplan.oracle;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.nio.charset.StandardCharsets;
import java.security.ProtectionDomain;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/**
 * Gives {@link TestTime} to releases before 4.1, which have no clock to replace. As their classes
 * load, it redirects each call of System.currentTimeMillis.
 */
public final class ClockAgent implements ClassFileTransformer {
  private static final String METHOD = "currentTimeMillis";

  public static void premain(String options, Instrumentation instrumentation) {
    instrumentation.addTransformer(new ClockAgent());
  }

  @Override
  public byte[] transform(
      ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
    if (name == null || !name.startsWith("org/apache/cassandra/")) return null;
    if (!new String(code, StandardCharsets.ISO_8859_1).contains(METHOD)) return null;
    ClassWriter writer = new ClassWriter(0);
    ClassVisitor redirecting =
        new ClassVisitor(Opcodes.ASM5, writer) {
          @Override
          public MethodVisitor visitMethod(
              int access, String method, String type, String signature, String[] thrown) {
            return new Redirect(super.visitMethod(access, method, type, signature, thrown));
          }
        };
    new ClassReader(code).accept(redirecting, 0);
    return writer.toByteArray();
  }

  private static final class Redirect extends MethodVisitor {
    Redirect(MethodVisitor next) {
      super(Opcodes.ASM5, next);
    }

    @Override
    public void visitMethodInsn(
        int opcode, String owner, String method, String type, boolean isInterface) {
      boolean isClock = owner.equals("java/lang/System") && method.equals(METHOD);
      super.visitMethodInsn(
          opcode, isClock ? "saiplan/oracle/TestTime" : owner, method, type, isInterface);
    }
  }
}
