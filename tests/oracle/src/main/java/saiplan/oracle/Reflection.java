package saiplan.oracle;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Arrays;
import org.apache.commons.lang3.ClassUtils;

/** Reaches members whose signatures differ between releases, or that only some have. */
final class Reflection {
  /** Calls the public method that takes these arguments. A class as `target` means a static one. */
  static Object call(Object target, String name, Object... arguments) throws Exception {
    Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
    for (Method method : type.getMethods()) {
      if (method.getName().equals(name)
          && ClassUtils.isAssignable(
              ClassUtils.toClass(arguments), method.getParameterTypes(), true)) {
        method.setAccessible(true);
        return method.invoke(target, arguments);
      }
    }
    throw new NoSuchMethodException(name + Arrays.toString(ClassUtils.toClass(arguments)));
  }

  /** Reads a field, private or not. A class as `target` means a static one. */
  static Object field(Object target, String name) throws Exception {
    Class<?> type = target instanceof Class ? (Class<?>) target : target.getClass();
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field.get(target);
  }
}
