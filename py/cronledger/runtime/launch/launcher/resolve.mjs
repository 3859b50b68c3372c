// Lets `import` find the Project's libraries, when a script has none of its own by that name.
import { pathToFileURL } from "node:url";

const parentURL = pathToFileURL(`${process.env.TASK_NODE_LIBRARIES}/`).href;

export async function resolve(specifier, context, next) {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) throw error;
    return next(specifier, { ...context, parentURL }).catch(() => Promise.reject(error));
  }
}
