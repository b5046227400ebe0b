// Gives the library a file of its own in dist, so that it can be loaded late.
export { default as Negotiator } from 'negotiator';
