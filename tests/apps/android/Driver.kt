import android.app.Activity
import android.content.Intent
import android.graphics.Bitmap
import android.graphics.Canvas
import android.net.Uri
import android.os.Looper
import android.provider.MediaStore
import android.view.View
import android.view.ViewGroup
import android.view.inputmethod.EditorInfo
import android.widget.EditText
import android.widget.TextView
import java.io.File
import org.json.JSONObject
import org.junit.Assert.assertNotEquals
import org.junit.Assert.assertTrue
import org.junit.Test
import org.junit.runner.RunWith
import org.portiontoolkit.demo.EstimateActivity
import org.portiontoolkit.demo.Model
import org.portiontoolkit.demo.R
import org.portiontoolkit.demo.SelfTestActivity
import org.portiontoolkit.estimator.Answer
import org.portiontoolkit.estimator.PortionEstimator
import org.pytorch.executorch.Module
import org.robolectric.Robolectric
import org.robolectric.RobolectricTestRunner
import org.robolectric.RuntimeEnvironment
import org.robolectric.Shadows.shadowOf
import org.robolectric.annotation.Config
import org.robolectric.annotation.GraphicsMode

/** Uses the app as job.json says, on Android's own decoder and views, and writes what it saw for test_android.py. */
@RunWith(RobolectricTestRunner::class)
@GraphicsMode(GraphicsMode.Mode.NATIVE)
@Config(sdk = [35], qualifiers = "en-rGB-w390dp-h844dp-xhdpi")
class Driver {
    private val job = JSONObject(File("job.json").readText())

    @Test
    fun estimator() = PortionEstimator.fromAssets(RuntimeEnvironment.getApplication()).use { estimator ->
        val photos = job.getJSONArray("photos")
        for (n in 0 until photos.length()) {
            val file = File(photos.getJSONArray(n).getString(0)).readBytes()
            val estimate = estimator.estimate(file, photos.getJSONArray(n).getDouble(1).toFloat()) as? Answer.Estimate
            val amounts = estimate?.amounts?.associate {
                it.name to listOfNotNull(it.value, it.interval?.start, it.interval?.endInclusive)
            }
            File("$n.json").writeText(amounts?.let { JSONObject(it).toString() } ?: "null")
            File("$n.rgb").writeBytes(Module.lastImage)
            estimate?.heat?.save("$n.png")
        }
        val models = job.getJSONArray("models")
        for (n in 0 until models.length()) {
            val drawn = File(job.getString("drawn")).readBytes()
            val estimate = PortionEstimator(File(models.getString(n))).use { it.estimate(drawn) } as Answer.Estimate
            val found = mapOf(
                "units" to estimate.amounts.map { it.unit },
                "figures" to estimate.amounts.map { listOf(it.value, it.interval?.start, it.interval?.endInclusive) },
                "food" to estimate.food,
                "has_map" to (estimate.heat != null),
            )
            File("model-$n.json").writeText(JSONObject(found).toString())
        }
        File("example.txt").writeText(describe(RuntimeEnvironment.getApplication(), File(job.getString("food")).readBytes()))
    }

    @Test
    fun screens() {
        val controller = Robolectric.buildActivity(EstimateActivity::class.java).setup()
        controller.get().apply {
            record("welcome")
            click(R.id.sample)
            record("sample")
            assertNotEquals(Looper.getMainLooper().thread, Module.lastThread)
            choose(job.getString("no_food"))
            record("no_food")
            choose("job.json")
            record("no_photo")
            click(R.id.take)
            val request = shadowOf(this).nextStartedActivityForResult.intent
            val target = request.getParcelableExtra(MediaStore.EXTRA_OUTPUT, Uri::class.java)!!
            contentResolver.openOutputStream(target)!!.use { it.write(File(job.getString("food")).readBytes()) }
            shadowOf(this).receiveResult(request, Activity.RESULT_OK, null)
            record("taken")
            requireViewById<EditText>(R.id.width).apply { setText("25") }.onEditorAction(EditorInfo.IME_ACTION_DONE)
            record("measured")
        }
        RuntimeEnvironment.setQualifiers("+night")
        controller.recreate().get().record("dark")

        Robolectric.buildActivity(SelfTestActivity::class.java).setup().get().apply {
            record("self_test")
            click(R.id.share)
            val shared = shadowOf(this).nextStartedActivity.getParcelableExtra(Intent.EXTRA_INTENT, Intent::class.java)!!
            File("shared.json").writeText(shared.getStringExtra(Intent.EXTRA_TEXT)!!)
        }
    }

    private fun Activity.click(id: Int) = assertTrue(requireViewById<View>(id).run { isShown && isEnabled && performClick() })

    private fun Activity.choose(path: String) {
        click(R.id.choose)
        val request = shadowOf(this).nextStartedActivityForResult.intent
        shadowOf(this).receiveResult(request, Activity.RESULT_OK, Intent().setData(Uri.fromFile(File(path).absoluteFile)))
    }

    /** Wait for the work asked so far, then save the screen and its text. */
    private fun Activity.record(name: String) {
        var idle = false
        Model.ask(this, {}) { idle = true }
        while (!idle) {
            Thread.sleep(20)
            shadowOf(Looper.getMainLooper()).idle()
        }
        shadowOf(Looper.getMainLooper()).idleFor(java.time.Duration.ofSeconds(1))
        val screen = window.decorView
        Bitmap.createBitmap(screen.width, screen.height, Bitmap.Config.ARGB_8888).also { screen.draw(Canvas(it)) }.save("$name.png")
        File("$name.txt").writeText(screen.texts().joinToString("\n"))
    }

    private fun Bitmap.save(name: String) = File(name).outputStream().use { compress(Bitmap.CompressFormat.PNG, 100, it) }

    private fun View.texts(): List<String> = when {
        !isShown -> emptyList()
        this is ViewGroup -> (0 until childCount).flatMap { getChildAt(it).texts() }
        else -> listOfNotNull((this as? TextView)?.text?.toString())
    }
}
