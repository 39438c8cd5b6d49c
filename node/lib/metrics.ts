import { addon } from './native.js';

/** This process's counters and gauges, in Prometheus's text format. */
export function metrics(): string {
  return addon.metrics();
}
