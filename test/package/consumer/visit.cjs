/** Serves the app, sends it three requests, and prints each status with what was left. */
exports.visit = function visit(app) {
  const server = app.listen(0, '127.0.0.1', async () => {
    const answers = [];
    for (let i = 0; i < 3; i++) {
      const response = await fetch(`http://127.0.0.1:${server.address().port}`);
      answers.push(response.ok ? `${response.status} ${await response.text()}` : response.status);
    }
    console.log(answers.join(', '));
    server.close();
    server.closeAllConnections();
  });
};
