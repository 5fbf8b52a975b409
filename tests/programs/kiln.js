// Spends three times as long in fire() as in glaze(), and keeps what stock() allocates.
function spin(ms) {
  const end = Date.now() + ms;
  while (Date.now() < end);
}
function fire() {
  spin(450);
}
function glaze() {
  spin(150);
}
function stock() {
  return Array.from({ length: 100000 }, (_, i) => ({ i }));
}
fire();
glaze();
globalThis.shelf = stock();
