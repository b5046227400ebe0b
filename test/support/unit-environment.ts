import { TestEnvironment } from 'jest-environment-node';

/** The environment of `npm run test:unit`. It lets a helper skip the file or `describe` that calls it. */
export default class UnitEnvironment extends TestEnvironment {
  handleTestEvent(event, state) {
    if (event.name !== 'setup') return;
    this.global.skipCurrentBlock = () => {
      state.currentDescribeBlock.mode = 'skip';
    };
  }
}
