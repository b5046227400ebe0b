import { TZDate } from '@date-fns/tz';

export type CalendarUnit = 'day' | 'week' | 'month';

/** The calendar's periods in one time zone, right across daylight saving. */
export class Periods {
  private boundaries: number[] = [];

  constructor(
    readonly unit: CalendarUnit,
    readonly timeZone: string,
  ) {}

  /** The starts of the last period, this one and the next two. Another clock, such as Redis', may be in any of them. */
  around(now: number): number[] {
    if (!(this.boundaries[1] <= now && now < this.boundaries[2])) {
      const today = new TZDate(now, this.timeZone);
      this.boundaries = [-1, 0, 1, 2].map((offset) => this.start(today, offset));
    }
    return this.boundaries;
  }

  private start(today: TZDate, offset: number): number {
    const [year, month, date] = [today.getFullYear(), today.getMonth(), today.getDate()];
    if (this.unit === 'month') return new TZDate(year, month + offset, 1, this.timeZone).getTime();
    const monday = date - ((today.getDay() + 6) % 7);
    return new TZDate(year, month, this.unit === 'day' ? date + offset : monday + 7 * offset, this.timeZone).getTime();
  }
}
