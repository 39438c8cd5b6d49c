import { addon } from './native.js';

/** The counters and gauges of all this process's limiters, in Prometheus's text format. */
export function metrics(): string {
  return addon.metrics();
}
