import uPlot from 'uplot';
import type { LimiterStatus } from '../../reports';
import { amount, countOf, OUTCOME_LABELS } from './wording';

const HEIGHT = 220;
/** A step that has only just begun says little about the rate. */
const SHORTEST_STEP_MS = 2000;

/** Read at each drawing, so that it follows the colour scheme. */
function colour(name: string, opacity = ''): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + opacity;
}

function timeOfDay(seconds: number, timeStyle: 'short' | 'medium'): string {
  return new Date(seconds * 1000).toLocaleTimeString(undefined, { timeStyle, hourCycle: 'h23' });
}

/** The legend shows the point under the pointer, or else the latest. */
function valueAt({ data }: uPlot, line: number, point: number | null): number {
  return data[line]?.[point ?? data[line].length - 1] ?? 0;
}

/** Draws the chart in `container`, and returns the way to give it figures. */
export function createChart(container: HTMLElement): (status: LimiterStatus) => void {
  const axis: uPlot.Axis = {
    stroke: colour('quiet'),
    grid: { stroke: colour('line'), width: 1 },
    ticks: { show: false },
  };
  const lines = OUTCOME_LABELS.map(
    ([outcome, label]): uPlot.Series => ({
      label,
      stroke: colour(outcome),
      fill: colour(outcome, '22'),
      width: 2,
      points: { show: false },
      value: (chart, _, line, point) => amount(valueAt(chart, line, point)),
    }),
  );
  const options: uPlot.Options = {
    width: container.clientWidth,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: (_, _least, most) => [0, Math.max(1, most * 1.1)] } },
    axes: [
      {
        ...axis,
        size: 30,
        incrs: [60, 120, 300, 600, 900, 1800],
        values: (_, times) => times.map((time) => timeOfDay(time, 'short')),
      },
      axis,
    ],
    series: [{ value: (chart, _, line, point) => timeOfDay(valueAt(chart, line, point), 'medium') }, ...lines],
  };
  const chart = new uPlot(options, undefined, container);
  new ResizeObserver(() => chart.setSize({ width: container.clientWidth, height: HEIGHT })).observe(container);

  return ({ traffic, stepMs, now }) => {
    const points = traffic.filter(({ at }) => now - at >= SHORTEST_STEP_MS);
    const rates = OUTCOME_LABELS.map(([outcome]) => {
      // A line that never leaves zero would only cover the others.
      const isFlat = outcome !== 'allowed' && points.every((point) => point[outcome] === 0);
      return points.map((point) =>
        isFlat ? null : (1000 * countOf(point, outcome)) / Math.min(stepMs, now - point.at),
      );
    });
    chart.setData([points.map(({ at }) => at / 1000), ...rates]);
    chart.setLegend({ idx: chart.cursor.idx ?? points.length - 1 });
  };
}
