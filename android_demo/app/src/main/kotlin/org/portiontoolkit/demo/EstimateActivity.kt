package org.portiontoolkit.demo

import android.app.Activity
import android.content.ActivityNotFoundException
import android.content.ClipData
import android.content.Intent
import android.graphics.Bitmap
import android.net.Uri
import android.os.Bundle
import android.provider.MediaStore
import android.view.View
import android.view.ViewGroup
import android.widget.CheckBox
import android.widget.EditText
import android.widget.ImageView
import java.io.File
import java.io.InputStream
import java.text.NumberFormat
import org.portiontoolkit.estimator.Amount
import org.portiontoolkit.estimator.Answer
import org.portiontoolkit.estimator.Size
import org.portiontoolkit.estimator.decodePhoto

class EstimateActivity : Activity() {
    private val page by lazy { requireViewById<View>(R.id.page) }
    private val notice by lazy { requireViewById<View>(R.id.notice) }
    private val width by lazy { requireViewById<EditText>(R.id.width) }
    private val map by lazy { requireViewById<CheckBox>(R.id.map) }
    private val heat by lazy { requireViewById<ImageView>(R.id.heat) }

    // The photo on show is kept as a file, so that it outlives a turn of the phone and the end of the process.
    private val photo by lazy { File(cacheDir, "photo") }
    private var hasPhoto = false
    private var latest = 0 // an answer that a later request has overtaken is dropped

    override fun onCreate(saved: Bundle?) {
        super.onCreate(saved)
        setContentView(R.layout.estimate)
        requireViewById<View>(R.id.figure).clipToOutline = true
        onClick(R.id.self_test) { startActivity(Intent(this, SelfTestActivity::class.java)) }
        onClick(R.id.sample) { estimate { assets.open("self_test.jpg") } }
        onClick(R.id.take) { fetchPhoto(TAKE, camera()) }
        onClick(R.id.choose) {
            fetchPhoto(CHOOSE, Intent(Intent.ACTION_GET_CONTENT).setType("image/*").addCategory(Intent.CATEGORY_OPENABLE))
        }
        map.setOnCheckedChangeListener { _, checked -> heat.showIf(checked) }
        width.setOnEditorActionListener { _, _, _ ->
            if (hasPhoto) estimate()
            false // the keyboard closes as usual
        }
        Model.ask(this, { it.card }) { card ->
            card.onSuccess { requireViewById<View>(R.id.span).showIf(it.takesFrameWidth) }
            card.onFailure { notice.say(R.string.not_loaded, it.reason, R.color.warning) }
        }
    }

    override fun onSaveInstanceState(saved: Bundle) {
        super.onSaveInstanceState(saved)
        saved.putBoolean(HAS_PHOTO, hasPhoto)
    }

    override fun onRestoreInstanceState(saved: Bundle) {
        super.onRestoreInstanceState(saved)
        if (saved.getBoolean(HAS_PHOTO)) estimate()
    }

    override fun onDestroy() {
        if (isFinishing) Model.ask(this, { listOf(photo, CaptureProvider.file(this)).forEach(File::delete) }) {}
        super.onDestroy()
    }

    override fun onActivityResult(request: Int, result: Int, data: Intent?) {
        val source: Uri? = if (request == TAKE) CaptureProvider.uri(this) else data?.data
        if (result == RESULT_OK && source != null) estimate { contentResolver.openInputStream(source) }
    }

    private fun onClick(id: Int, action: () -> Unit) = requireViewById<View>(id).setOnClickListener { action() }

    private fun camera() = Intent(MediaStore.ACTION_IMAGE_CAPTURE).apply {
        val target = CaptureProvider.uri(this@EstimateActivity)
        putExtra(MediaStore.EXTRA_OUTPUT, target)
        clipData = ClipData.newRawUri(null, target)
        addFlags(Intent.FLAG_GRANT_READ_URI_PERMISSION or Intent.FLAG_GRANT_WRITE_URI_PERMISSION)
    }

    private fun fetchPhoto(request: Int, intent: Intent) = try {
        startActivityForResult(intent, request)
    } catch (_: ActivityNotFoundException) {
        notice.say(R.string.no_photo, getString(R.string.no_app), R.color.warning)
    }

    /** Of the photo that [open] gives, else of the one on show. */
    private fun estimate(open: (() -> InputStream?)? = null) {
        val turn = ++latest
        val typed = width.text.toString().trim().replace(',', '.')
        val widthCm = if (typed.isEmpty()) 0f else typed.toFloatOrNull() ?: Float.NaN
        hasPhoto = true
        requireViewById<View>(R.id.welcome).showIf(false)
        show(null)
        notice.say(R.string.estimating, getString(R.string.on_this_phone))
        Model.ask(this, { estimator ->
            if (open != null) {
                photo.outputStream().use { copy -> checkNotNull(open()) { getString(R.string.gone) }.use { it.copyTo(copy) } }
            }
            val file = photo.readBytes()
            preview(file) to runCatching { estimator.estimate(file, widthCm) }
        }) { result ->
            if (turn != latest) return@ask
            requireViewById<View>(R.id.figure).showIf(result.isSuccess)
            requireViewById<ImageView>(R.id.photo).setImageBitmap(result.getOrNull()?.first)
            result.mapCatching { it.second.getOrThrow() }
                .onSuccess(::show)
                .onFailure { notice.say(R.string.no_estimate, it.reason, R.color.warning) }
        }
    }

    private fun preview(file: ByteArray): Bitmap {
        val large = decodePhoto(file, Size(PREVIEW / 2, PREVIEW / 2), maxPixels = 4096L * 4096)
        fun side(length: Int) = maxOf(1, length * PREVIEW / maxOf(large.width, large.height))
        return Bitmap.createScaledBitmap(large, side(large.width), side(large.height), true)
    }

    private fun show(answer: Answer?) {
        val estimate = answer as? Answer.Estimate
        val amounts = estimate?.amounts.orEmpty()
        val (macros, headline) = amounts.partition { it.name in MACROS }
        val most = macros.fold(1f) { most, each -> maxOf(most, each.interval?.endInclusive ?: each.value) }
        fill(R.id.headline, headline, R.layout.tile)
        fill(R.id.macros, macros, R.layout.macro) { requireViewById<IntervalBar>(R.id.bar).show(it, most) }
        page.put(R.id.food, estimate?.food)
        requireViewById<View>(R.id.footnote).showIf(amounts.any { it.interval != null })
        heat.setImageBitmap(estimate?.heat)
        map.showIf(estimate?.heat != null)
        notice.showIf(false)
        if (answer == Answer.Refused) notice.say(R.string.no_estimate, getString(R.string.refused), R.color.warning)
    }

    private fun fill(id: Int, amounts: List<Amount>, layout: Int, finish: View.(Amount) -> Unit = {}) {
        val group = requireViewById<ViewGroup>(id)
        group.removeAllViews()
        group.showIf(amounts.isNotEmpty())
        for (amount in amounts) {
            group.add(layout).apply {
                put(R.id.label, LABELS[amount.name]?.let { getString(it) } ?: amount.name)
                put(R.id.value, "${figure(amount.value)} ${amount.unit}")
                put(R.id.range, amount.interval?.let { "${figure(it.start)}–${figure(it.endInclusive)} ${amount.unit}" })
                finish(amount)
            }
        }
    }

    private fun figure(value: Float) =
        NumberFormat.getInstance().apply { maximumFractionDigits = if (value < 10) 1 else 0 }.format(value)

    private companion object {
        const val TAKE = 1
        const val CHOOSE = 2
        const val PREVIEW = 1200 // pixels on its long side
        const val HAS_PHOTO = "has_photo"
        val MACROS = setOf("fat_g", "carb_g", "protein_g")
        val LABELS = mapOf(
            "mass_g" to R.string.mass_g,
            "volume_ml" to R.string.volume_ml,
            "energy_kcal" to R.string.energy_kcal,
            "fat_g" to R.string.fat_g,
            "carb_g" to R.string.carb_g,
            "protein_g" to R.string.protein_g,
        )
    }
}
