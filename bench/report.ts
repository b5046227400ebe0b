export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function percentile(values: number[], share: number): number {
  return Float64Array.from(values).sort()[Math.floor(values.length * share)];
}

/** Whether the ROW environment variable leaves this row in. */
export function isPicked(name: string): boolean {
  return new RegExp(process.env.ROW ?? '').test(name);
}

/** Half the range of the rounds, as a share of their median. */
export function spread(values: number[]): string {
  return `±${Math.round((50 * (Math.max(...values) - Math.min(...values))) / Math.abs(median(values)))}%`;
}

export function thousands(value: number): string {
  return `${Math.round(value / 1000).toLocaleString('en')}k`;
}

export function printTable(title: string, header: string[], rows: (string | number)[][]): void {
  const widths = header.map((name, column) => Math.max(name.length, ...rows.map((row) => String(row[column]).length)));
  const line = (cells: (string | number)[]): string =>
    `| ${cells.map((cell, column) => String(cell).padEnd(widths[column])).join(' | ')} |`;
  const rule = line(widths.map((width) => '-'.repeat(width)));
  console.log([`\n${title}\n`, line(header), rule, ...rows.map(line)].join('\n'));
}
