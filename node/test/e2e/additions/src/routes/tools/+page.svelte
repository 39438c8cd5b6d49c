<script>
  import { note, probe } from './tools.remote.js';

  const results = $state([]);
  async function run() {
    results.push(await probe().catch((error) => `${error.status} ${error.body.message}`));
  }
</script>

<button type="button" onclick={run}>Run</button>
<ol>{#each results as result}<li>{result}</li>{/each}</ol>
<form {...note}></form>
