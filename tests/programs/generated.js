// Generated code that is called by native code, and that calls it in turn.
function mix(rounds) {
  let value = 1;
  for (let i = 0; i < rounds; i++) value = Math.imul(value ^ (value >>> 7), 2654435761);
  return value;
}

function encode(key, value) {
  return typeof value === "number" ? mix(value) : value;
}

function report() {
  return JSON.stringify([20000, 20001, 20002], encode);
}

while (process.cpuUsage().user < 800000) for (let i = 0; i < 50; i++) report();
